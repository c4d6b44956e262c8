"""The stated limits of a run. Input past them is refused at once."""

MAX_SIDE = 1_000_000  # pixels
MAX_IMAGES = 64  # of a surface model
MAX_PAIRS = 192
MAX_LABELS = 8192
MAX_TILES = 4_000_000  # the driver keeps a few kB for each
MAX_PENALTY = 255  # a message is one byte
MAX_STEPS = 32  # label steps with a penalty of their own: the kernels look one vector to each side
MAX_PASSES = 512
MAX_OVERLAP = 1024  # pixels
MAX_WORKERS = 1024  # local processes
