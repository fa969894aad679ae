"""Choose demonstrations for in-context learning, and measure what the choice is worth.

`__init__.pyi` lists the public names. Each is imported on first use, so that `import icl` is instant.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
