"""The sizes, qualities and colour ranges of a report's pictures.

They keep a page small and readable. No score and no value in a store depends on them.
"""

# A store's page. Its pictures are reduced by the smallest whole factor that meets both limits.
STORE_MAX_SIDE = 1600  # px
STORE_MAX_PIXELS = 640_000

# The detail at full resolution, shown if the pictures are reduced.
DETAIL_SHAPE = (400, 600)  # rows and columns
DETAIL_ENOUGH_DATA = 0.75  # share of its pixels; of the boxes with this much data, the most central wins

# A batch's page. The limits on pixels hold for each layer.
BATCH_MAX_PICTURED = 30  # pairs that get pictures
BATCH_WORST_PICTURED = 10  # of those, how many are simply the worst, if there are more pairs
BATCH_MAX_SIDE = 640  # px
BATCH_MAX_PIXELS_A_PAIR = 120_000
BATCH_MAX_PIXELS_IN_ALL = 1_500_000

# WebP's settings.
PHOTOGRAPH_QUALITY = 80  # 0 to 100, for the left image on a store's page
THUMBNAIL_QUALITY = 45  # 0 to 100, for every picture on a batch's page
LOSSLESS_EFFORT = 30  # 0 to 100; without loss, WebP's "quality" is the effort spent on compression
WEBP_METHOD = 3  # 0 (fast) to 6 (small)

# The colours of disparities and of heights.
COLOUR_PERCENTILES = (0.5, 99.5)  # the span of the measured values that the colours cover
COLOUR_MARGIN = 0.25  # px or m, added at both ends before they are rounded outwards
MIN_MEASURED_SHARE = 0.01  # unless more of the pixels are measured, the flagged ones set the colours too

# The hillshade of disparities, which have no natural scale against a pixel's width.
RELIEF_PERCENTILE = 70  # of their slopes, which is drawn as the next
RELIEF_SLOPE = 0.35
LEAST_RELIEF = 0.02  # px a cell; on flatter ground only noise would be shown

ALIGNMENT_LEVELS = 33  # greys at which the two views' exposures are made equal

# The other colours of a surface model.
DEVIATION_PERCENTILES = (0, 98)  # of sigma or of the spread, whose few largest values would hide the rest
MOST_DIFFERENCE = 3  # m above or below the reference, at which the colours end

# The figures and charts beside the pictures.
SPAN_PERCENTILES = (1, 99)  # the span of disparities or heights in a page's head, which the page calls 98 %
CONFIDENCE_LEVELS = 21  # colours, so one for every 0.05
HISTOGRAM_BINS = 64
MAX_TICK_INTERVALS = 6  # along a colour bar
