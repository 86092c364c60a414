"""The layers of Rail-BEV."""
