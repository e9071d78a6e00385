#!/usr/bin/env bash
# Usage: SCRATCH=FOLDER run.sh NAME...    It adds each run's figures to $SCRATCH/out/runs.json.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
scratch=$(realpath -m "${SCRATCH:?}")
mib=1048576

build() {
    mkdir -p "$scratch/classes" "$scratch/out"
    cd "$scratch"
    if [ ! -d lib ]; then
        cp "$here/pom.xml" .
        mvn -q -B dependency:copy-dependencies -DoutputDirectory=lib
        for artifact in org.apache.hbase:hbase-compression-aircompressor:2.6.1 io.airlift:aircompressor:0.27; do
            mvn -q -B dependency:copy -Dartifact=$artifact -DoutputDirectory=lib
        done
    fi
    javac -nowarn -proc:none -cp "lib/*" -d classes "$here/Production.java"
}

# A mini cluster opens many ports, so it gets a network of its own.
cluster() {
    local folder=$scratch/runs/$name jit=${JIT:--XX:TieredStopAtLevel=1} opens=()
    for package in java.nio sun.nio.ch java.lang java.lang.reflect java.util java.util.concurrent jdk.internal.misc \
        jdk.internal.ref java.io java.net; do
        opens+=(--add-opens "java.base/$package=ALL-UNNAMED")
    done
    rm -rf "$folder"
    mkdir -p "$folder/tmp"
    cd "$folder"
    unshare -n sh -c 'ip link set lo up && exec "$@"' - \
        timeout 600 java -Xms2g -Xmx2g -XX:+UseSerialGC -XX:-UsePerfData "$jit" "${opens[@]}" \
        -Dorg.apache.hbase.thirdparty.io.netty.tryReflectionSetAccessible=true -Djava.net.preferIPv4Stack=true \
        -Djava.io.tmpdir="$folder/tmp" -Dtest.build.data.basedirectory="$folder/data" -Drun.dir="$folder" \
        -Dlog4j.configuration="file:$here/log4j.properties" -Djit="$jit" -Dscratch.dir="$scratch" \
        -Dout.dir="$scratch/out" -Drig.dir="$here" -Dhost.name="$(hostname)" \
        -cp "$scratch/classes:$scratch/lib/*" Production "$@" >stdout 2>&1
    rm -rf data tmp
}

# Flushes of this many MiB, with the two sizes that go with HBase's 128 MiB scaled alike.
flush() {
    echo "hbase.hregion.memstore.flush.size=$(($1 * mib)) hbase.hstore.compaction.min.size=$(($1 * mib))" \
        "hbase.hregion.percolumnfamilyflush.size.lower.bound.min=$(($1 * mib / 8))"
}

values() { echo "families=f:1:$1:1:NONE:NONE"; }

build
for name in "$@"; do
    case $name in
    memory-pressure) cluster $(flush 4) hbase.regionserver.global.memstore.size=0.008 \
        -- name=$name seed=1 regions=20 $(values 1000) pattern=unique ops=150000 batch=500 operator=1 ;;
    families) cluster $(flush 4) hbase.io.compress.lz4.codec=org.apache.hadoop.hbase.io.compress.aircompressor.Lz4Codec \
        -- name=$name seed=3 regions=2 families=d:1:1000:2.8:LZ4:NONE,m:1:50:1:NONE:NONE pattern=unique ops=110000 \
        batch=200 operator=1 ;;
    deletes) cluster $(flush 2) \
        -- name=$name seed=5 regions=2 $(values 200) pattern=zipf keys=50000 preload=1 ops=300000 deletes=0.25 batch=400 ;;
    versions) cluster $(flush 3) \
        -- name=$name seed=6 regions=3 $(values 500) versions=3 pattern=zipf keys=30000 ops=200000 batch=300 ;;
    gets) cluster $(flush 2) hfile.block.cache.size=0.008 \
        -- name=$name seed=7 regions=3 $(values 1000) pattern=zipf keys=50000 preload=1 ops=180000 gets=0.4 batch=100 \
        operator=1 ;;
    bucket-cache) cluster $(flush 2) hfile.block.cache.size=0.01 hbase.bucketcache.size=80 \
        "hbase.bucketcache.ioengine=file:$scratch/runs/$name/tmp/bucket.cache" \
        -- name=$name seed=8 regions=2 $(values 1500) pattern=zipf keys=90000 preload=1 ops=100000 gets=0.6 batch=60 ;;
    ttl) cluster $(flush 2) \
        -- name=$name seed=10 regions=3 $(values 600) ttl=12 pattern=unique ops=60000 rate=1000 batch=150 ;;
    recovery) cluster $(flush 4) hbase.regionserver.hlog.blocksize=$((8 * mib)) \
        -- name=$name seed=12 regions=8 $(values 1000) pattern=unique ops=80000 batch=400 kill=1 ;;
    # With the full compiler, and after as much work again unmeasured.
    cpu) JIT=-XX:+TieredCompilation cluster \
        -- name=cpu-puts seed=13 regions=2 $(values 1000) pattern=uniform keys=20000 warm=1 ops=100000 batch=100 \
        -- name=cpu-gets seed=15 regions=2 $(values 1000) pattern=uniform keys=10000 preload=1 warm=1 ops=100000 gets=1 \
        batch=100 ;;
    *)
        echo "there is no run called $name" >&2
        exit 2
        ;;
    esac
done
