"""The pool that owns every loaded model, and where and in which precision models run."""
