"""One definition for pip and for colcon."""

from pathlib import Path

from setuptools import find_packages, setup

NAME = "rail_bev_ros"


def shared(folder: str) -> list[tuple[str, list[str]]]:
    """Install a folder's files under `share`, where ROS tools and `rail_bev_ros.resources` look."""
    files = (path for path in sorted(Path(folder).rglob("*.*")) if "__pycache__" not in path.parts)
    return [(f"share/{NAME}/{path.parent}", [str(path)]) for path in files if path.is_file()]


setup(
    name=NAME,
    version="0.3.0",
    description="Railway perception from LiDAR and camera: rails, obstacles, clear distance and line maps",
    license="Apache-2.0",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={"": ["*.html", "*.j2", "*.json", "*.yaml"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml", "resource/commands.dsv"]),
        *shared("config"),
        *shared("launch"),
        *shared("models"),
    ],
    python_requires=">=3.12",
    # The lower bounds admit ROS 2 Jazzy's NumPy 1.26.
    install_requires=[
        "huggingface_hub>=0.30",
        "imagecodecs>=2024.1.1",
        "jinja2>=3.1",
        "laspy>=2.7",
        "lazrs>=0.8",
        "lz4>=4",
        "mcap>=1.7",
        "msgspec>=0.19",
        "numba>=0.60",
        "numpy>=1.26",
        "opencv-python-headless>=4.10",
        "pillow>=10",
        "plyfile>=1.1",
        "pyarrow>=15,<26; python_version < '3.13'",  # Later ones refuse NumPy 1.26 without declaring it.
        "pyarrow>=15; python_version >= '3.13'",
        "pydantic>=2.7",
        "pyogrio>=0.10",
        "pyproj>=3.6",
        "pyyaml>=6",
        "rich>=13.7",
        "rosbags>=0.11",
        "safetensors>=0.4",
        "scipy>=1.11",
        "shapely>=2",
        "small_gicp>=1.0.1; python_version < '3.15'",
        "tensorboard>=2.16",
        # TorchScript is being withdrawn, so each minor release must be tested before it is admitted.
        "torch>=2.11,<2.17",
        "typer>=0.16",
        "zstandard>=0.22",
    ],
    extras_require={
        "gicp": ["small_gicp>=1.0.1"],  # It has no wheel for Python 3.15.
        "ray": ["ray>=2.40"],
        # colcon looks here to choose pytest.
        "test": ["hypothesis", "psutil", "pypcd4", "pytest", "pytest-xdist"],
        "lint": ["import-linter", "mypy==2.5.0", "ruff==0.17.8", "types-PyYAML"],
    },
    entry_points={
        "console_scripts": [
            f"rail-bev = {NAME}.cli.main:main",
            f"onboard = {NAME}.nodes.main:onboard",
            f"segmentation = {NAME}.nodes.main:segmentation",
        ]
    },
)
