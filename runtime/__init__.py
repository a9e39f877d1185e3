"""What the participant sees and hears."""

import os

# By default PyOpenGL reads errors from a debug callback that it installs in the first context only, so errors in a
# later session's context would go unnoticed. It reads this variable when it is first imported.
os.environ["PYOPENGL_ERROR_DEBUG_OUTPUT"] = "0"

# Torch's idle threads spin by default, which makes the models several times slower whenever another program needs a
# core. OpenMP reads this variable when torch is first imported.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
