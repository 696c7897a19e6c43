"""Running a chapter, exporting it, building the site, and the command line."""
