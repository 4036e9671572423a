from zchunkstore_conformance.cli import main

raise SystemExit(main())
