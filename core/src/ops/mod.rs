//! The ops: each checks its arguments, infers the shape and submits commands.
