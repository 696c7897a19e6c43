from bertprobe.publish.cli import main

raise SystemExit(main())
