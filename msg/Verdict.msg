# What verification made of one keyframe's candidates.

KeyframeId query        # The keyframe that was verified.
Match[] matches         # The candidates that passed.
Rejection[] rejections  # Those that failed.
