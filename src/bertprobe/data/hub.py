"""Complete data sets from the Hugging Face hub, for runs at `full`."""

import pandas as pd

from bertprobe.data.sources import local_copy
from bertprobe.errors import LoadError


def read_hub(name: str, config: str | None, split: str) -> pd.DataFrame:
    """One split of a hub data set. A copy under `hub/<name>` in the `BERTPROBE_DATA` folder is read first."""
    import datasets  # slow to import, and only `full` needs it

    source = str(local_copy(f"hub/{name}") or name)
    try:
        return datasets.load_dataset(source, config, split=split).to_pandas()
    except Exception as error:
        advice = f"Check your connection, or save it as hub/{name} in a folder and set BERTPROBE_DATA to that folder."
        raise LoadError(f"Cannot load the {split} split of {source} ({type(error).__name__}). {advice}") from None
