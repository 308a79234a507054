"""Every interpreter that a test starts imports this. Collecting less often speeds its imports."""

import gc

gc.set_threshold(50_000)
