"""One package per chapter, holding its own methods, its experiments and their records."""
