#!/usr/bin/env bash
# All that needs a GPU: the CUDA tests, the benchmarks, and 100 eigenpairs of the products-shaped graph.
#
#   tests/benchmarks/gpu.sh [tests|steps|scale]...     on the GPU machine; all three by default
#   tests/benchmarks/gpu.sh pack                       first, elsewhere, if that machine is offline
#
# pack fills carry/ with the data in use and with wheels, for Python 3.12, of what a PyTorch image usually lacks.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [[ ${1:-} == pack ]]; then
    python3 -m pip download --no-deps --only-binary=:all: --python-version 3.12 --dest carry/wheels \
        --platform manylinux_2_28_x86_64 --platform manylinux_2_17_x86_64 --platform manylinux2014_x86_64 \
        --platform manylinux1_x86_64 \
        dgl==2.1.0 beautifulsoup4 soupsieve lightgbm ogb optuna colorlog rdkit tenacity platformdirs tomli-w \
        pydantic==2.12.5 pydantic-core==2.41.5 annotated-types typing-inspection python-calamine xlsxwriter
    mkdir -p carry/data
    (cd "${ZOO_DATA_DIR:?set it to the folder of raw data}" &&
        cp -r --parents --no-preserve=mode peptides-functional planetoid/cora \
            heterophilous-graphs/{chameleon_directed,minesweeper,tolokers}.npz "$OLDPWD/carry/data")
    exit
fi

if [[ -d carry ]]; then
    site=$(mktemp -d)
    python3 -m pip install --quiet --no-index --no-deps --no-compile --target "$site" carry/wheels/*.whl
    export PYTHONPATH="$site" ZOO_DATA_DIR="$PWD/carry/data" ZOO_OFFLINE=1
fi
export PYTHONUNBUFFERED=1

python3 -m zoo doctor
for stage in ${*:-tests steps scale}; do
    case $stage in
    tests) python3 -m pytest --gpu --dist worksteal tests/training/test_devices.py ;;
    steps)
        python3 -m tests.benchmarks --device cuda peptides lr-cluster recall tolokers flode
        python3 -m tests.benchmarks.growth --device cuda
        ;;
    scale) python3 -m tests.benchmarks.scale --device cuda --k 100 ;;
    *) echo "Unknown stage $stage. Choose from: pack, tests, steps, scale." >&2 && exit 2 ;;
    esac
done
