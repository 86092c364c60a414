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
    version="0.2.0",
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
    install_requires=[
        "jinja2>=3.1",
        "laspy[lazrs]>=2.7",
        "matplotlib>=3.6",
        "mcap>=1.2",
        "numba>=0.60",
        "numpy>=1.26",
        "opencv-python-headless>=4.10",
        "pillow>=10",
        "plyfile>=1.1",
        "psutil>=5.9",
        "pyogrio>=0.10",
        "pypcd4>=1.2",
        "pyproj>=3.6",
        "python-neo-lzf>=0.3",
        "pyyaml>=6",
        "raillabel>=4.1",
        "rich>=13.7",
        "rosbags>=0.11",
        "scipy>=1.11",
        "shapely>=2",
        "tensorboard>=2.16",
        "torch>=2.11",
        "typer>=0.16",
    ],
    extras_require={
        "ray": ["ray>=2.40"],
        "odometry": ["kiss-icp>=1.2"],
        # colcon looks here to choose pytest.
        "test": ["hypothesis", "pytest", "pytest-xdist"],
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
