"""The Python side of the C API: handles, ownership and statuses over `ohai.Model`.

`exports` holds a body for each function of the headers. Nothing here imports numpy until a model
is built.
"""
