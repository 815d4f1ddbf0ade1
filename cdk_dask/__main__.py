from cdk_dask.cli import main

main(prog_name="cdk-dask")
