<?xml version="1.0"?>
<configuration>
<property><name>hbase.hregion.memstore.flush.size</name><value>134217728</value></property>
<property><name>hbase.hstore.compaction.min</name><value>3</value></property>
<property><name>hbase.hstore.compaction.ratio</name><value>1.2</value></property>
<property><name>hbase.hstore.blockingStoreFiles</name><value>16</value></property>
<property><name>hbase.hregion.majorcompaction</name><value>604800000</value></property>
<property><name>hfile.block.cache.size</name><value>0.4</value></property>
<property><name>dfs.replication</name><value>3</value></property>
<property><name>dfs.blocksize</name><value>128m</value></property>
</configuration>
