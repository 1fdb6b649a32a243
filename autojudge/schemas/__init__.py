"""Read output schemas, bind them to a trace, and check answers against them.

`output.OutputSchema` is the way in. `reading` tells the forms apart: `prose` reads an example, and
`normalize` brings a JSON Schema to the one plain form that `binding`, `summary` and `validation` use.
"""
