#!/usr/bin/env bash
# Usage: SCRATCH=FOLDER run.sh [NAME...]    It leaves each run's figures, OPTIONS and LOG in $SCRATCH/out.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
wanted=" $* "
mkdir -p "${SCRATCH:?}"/{db,out}
cd "$SCRATCH"
[ -d env ] || micromamba create -y -p "$PWD/env" -c conda-forge rocksdb=11.8.1 gxx
[ driver -nt "$here/driver.cc" ] ||
    env/bin/g++ -std=c++20 -O2 -Ienv/include "$here/driver.cc" -Lenv/lib -Wl,-rpath,"$PWD/env/lib" -lrocksdb -pthread -o driver

run() {
    local name=$1
    shift
    [[ $wanted == "  " || $wanted == *" $name "* ]] || return 0
    rm -rf "db/$name"
    ./driver name="$name" "$@" >"out/$name.json"
    local options=("db/$name"/OPTIONS-*)
    cp "${options[-1]}" "out/$name.OPTIONS"
    cp "db/$name/LOG" "out/$name.LOG"
    rm -rf "db/$name"
}

large="write_buffer_size=4M;target_file_size_base=2M;max_bytes_for_level_base=16M;stats_dump_period_sec=5"
small="write_buffer_size=2M;target_file_size_base=1M;max_bytes_for_level_base=8M;stats_dump_period_sec=5"
filtered="block_based_table_factory={filter_policy=bloomfilter:10"

run lz4 keys=300000 values=1000 ops=620000 options="$large;compression=kLZ4Compression"
run mostly-deletes keys=260000 values=600 repeats=1 ops=1600000 deletes=0.65 options="$small"
run gets keys=260000 values=1000 ops=3500000 gets=0.85 absent=0.2 pattern=zipf options="$large;$filtered;block_cache=8M}"
run cached-index keys=230000 values=640 repeats=1 ops=2400000 gets=0.8 absent=0.1 pattern=zipf \
    options="$large;$filtered;block_cache=4M;cache_index_and_filter_blocks=true}"
run blobs keys=40000 values=4096 ops=120000 \
    options="$large;enable_blob_files=true;min_blob_size=1K;blob_file_size=16M;enable_blob_garbage_collection=true"
run families keys=160000/240000/8000 values=1000/200/4000 shares=0.39/0.59/0.02 ops=830000 \
    options="$large;max_total_wal_size=8M"
run universal keys=260000 values=1000 ops=780000 options="$large;compaction_style=kCompactionStyleUniversal"
run wide-values keys=40000 values=100:30,1000:30,5000:30,20000:10 repeats=1 ops=200000 gets=0.3 pattern=zipf options="$small"
run queries keys=2000/500 values=50:3,200:1/400 shares=0.8/0.2 ops=2000 gets=0.45 absent=0.1 deletes=0.1 seeks=0.05 \
    pattern=zipf trace="$PWD/out/queries.trace" options="$large"
