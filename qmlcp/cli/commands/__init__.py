"""One module per subcommand, each with a function ``command``.

Every module here loads for ``--help``, so heavy imports belong inside the function.
"""
