from zchunkstore.cli.main import main

raise SystemExit(main())
