"""Opens agents that were saved in formats 1 and 2. docs/file-formats.md says what they keep.

`layout.upgrade` first moves their arrays to today's places. Those formats refer to schemas and
operators by position, so the rest must wait until the agent is on its saved domain and task. Then
`conversion.convert` fills its tallies and its records.
"""
