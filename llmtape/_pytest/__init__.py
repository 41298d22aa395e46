"""The pytest plugin.

Every project loads `plugin` and the files that it imports at its top. Those import the rest of
llmtape only when a test or a flag needs it.
"""
