"""`python -m rail_bev_ros` is `rail-bev`."""

from rail_bev_ros.cli.main import main

if __name__ == "__main__":
    main()
