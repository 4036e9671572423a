"""Readers that miss a changed source, believe a server, or obey a manifest."""

from conformance.mutants import Mutant

FETCHER, STAMPS, BLOCKS = "sources/fetcher.py", "sources/stamps.py", "sources/blocks.py"
WEB, TRANSPORT, POLICY = "sources/web.py", "sources/transport.py", "sources/policy.py"

MUTANTS = [
    Mutant("INT-001", "the size is not compared", FETCHER, "source.size != found:", "False:"),
    Mutant("INT-002", "spare checksums pass", FETCHER, "len(values) != 4 * count", "False"),
    Mutant(
        "INT-002", "blocks have no limit", BLOCKS, "block_size > LARGEST_BLOCK", "block_size < 0"
    ),
    Mutant(
        "INT-003", "blocks are not checked", FETCHER, "cover.check(uri, pieces, recorded)", "pass"
    ),
    Mutant(
        "INT-003", "mtime is taken for proof", STAMPS, 'if name != "place")', 'if name == "mtime")'
    ),
    Mutant(
        "INT-003", "a web ETag is taken for proof", STAMPS, 'and not uri.startswith("http")', ""
    ),
    Mutant("INT-004", "a touched file is refused", FETCHER, "if not source.checksums:", "if True:"),
    Mutant("INT-005", "ETags are not compared", STAMPS, "None if same else", "None if True else"),
    Mutant("INT-005", "ctime is not compared", STAMPS, "and not moved", "and False"),
    Mutant("INT-005", "a copy's ctime is compared", STAMPS, "and not moved", ""),
    Mutant("INT-005", "no stamp passes for the same", STAMPS, "if recorded.keys() &", "if set() &"),
    Mutant(
        "INT-006",
        "a source is checked once",
        FETCHER,
        "if not self._in_doubt(source, uri):",
        "source = Source(uri) if vars(self).get('was_read') else source; self.was_read = True"
        "\n        if not self._in_doubt(source, uri):",
    ),
    Mutant("INT-010", "any range will do", WEB, "held != [offset, length]", "False"),
    Mutant("INT-010", "a short body will do", WEB, "or len(answer.body) != length", ""),
    Mutant("INT-011", "an encoded body is data", WEB, 'headers.get("content-encoding", "")', '""'),
    Mutant("INT-012", "403 means absent", WEB, "ABSENT = (404, 410)", "ABSENT = (403, 404, 410)"),
    Mutant("INT-013", "429 is not retried", WEB, "(408, 429)", "(408,)"),
    Mutant("INT-013", "two retries only", WEB, "MOST_ATTEMPTS = 8", "MOST_ATTEMPTS = 3"),
    Mutant(
        "INT-014", "each byte resets the deadline", TRANSPORT, "count / _SLOWEST_RATE", "count * 60"
    ),
    Mutant("INT-015", "308 is not followed", WEB, "303, 307, 308)", "303, 307)"),
    Mutant(
        "INT-016", "the query is requoted", TRANSPORT, 'target.partition("#")[0]', "unquote(target)"
    ),
    Mutant("INT-020", "any origin is read", POLICY, "origin_of(uri) != home", "False"),
    Mutant("INT-021", "a local file can be allowed", POLICY, "scheme in _LOCAL_SCHEMES", "False"),
    Mutant(
        "INT-022",
        "dots are not decoded",
        POLICY,
        "unquote(unquote(split(uri).path))",
        "split(uri).path",
    ),
    Mutant("INT-023", "redirects go anywhere", WEB, "if not self.chosen:", "if False:"),
    Mutant(
        "INT-024",
        "headers follow a redirect",
        WEB,
        "self.policy.options(url,",
        "self.policy.options(uri,",
    ),
    Mutant(
        "INT-024", "headers go everywhere", POLICY, "return here == origin_of(named)", "return True"
    ),
    Mutant(
        "INT-025",
        "errors show the query",
        "core/uris.py",
        'return public(uri.partition("?")[0])',
        "return uri",
    ),
    Mutant(
        "INT-026",
        "a mirror is not checked",
        FETCHER,
        "if not self._in_doubt(source, uri):",
        "source = Source(uri) if self.policy.mirrors else source"
        "\n        if not self._in_doubt(source, uri):",
    ),
    Mutant(
        "INT-030",
        "pickle is a known codec",
        "arrays/codecs/__init__.py",
        '"numcodecs.zlib":',
        '"numcodecs.pickle": "compressors:Zlib", "numcodecs.zlib":',
    ),
    Mutant(
        "INT-031",
        "what inflates past the size is dropped",
        "arrays/codecs/compressors.py",
        "class Zlib(",
        "import zlib\ninflate = lambda data, _, limit: zlib.decompress(data)[:limit]\nclass Zlib(",
    ),
    Mutant(
        "INT-007",
        "a file is not stamped before it is read",
        "formats/source_file.py",
        "return cls(fetcher, found)",
        "return cls(fetcher, Source(found.uri, found.size))",
    ),
    Mutant(
        "INT-017",
        "a chunk file needs ranges",
        "sources/stored.py",
        "except RangeIgnoredError:",
        "except ():",
    ),
]
