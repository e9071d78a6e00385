//! The lines of the NameNode's log.

use super::line;

pub(super) struct Allocation<'a> {
    pub path: &'a str,
    pub block: i64,
    /// The `host:port` of each DataNode, in pipeline order. Old versions do not say.
    pub pipeline: Vec<&'a str>,
}

pub(super) fn allocation(text: &str) -> Result<Option<Allocation<'_>>, String> {
    let parts = if let Some((_, rest)) = text.split_once("BLOCK* allocate blk_") {
        let rest = &text[text.len() - rest.len() - "blk_".len()..];
        rest.find(" for /").map(|at| (&rest[at + " for ".len()..], &rest[..at]))
    } else if let Some((_, rest)) = text.split_once("allocateBlock: ").filter(|(head, _)| head.contains("BLOCK* ")) {
        rest.rfind(". BP-").or_else(|| rest.rfind(". blk_")).map(|at| rest.split_at(at))
    } else {
        return Ok(None);
    };
    let (path, block) = parts.ok_or("the allocation does not name both a block and a path")?;
    // Some layouts put the source line after the message.
    let path = path.split(" | ").next().unwrap_or(path);
    // Either a plain list, or addresses inside `ReplicaUC[[DISK]<storage>:NORMAL:<host>:<port>|RBW]`.
    let replicas = block.split_once("replicas=").map_or("", |(_, replicas)| replicas).split(", ");
    let pipeline = replicas.filter_map(|replica| {
        let replica = replica.split('|').next()?;
        let host_and_port = replica.rmatch_indices([':', '[']).nth(1).map_or(replica, |(at, _)| &replica[at + 1..]);
        host_and_port.contains(':').then_some(host_and_port)
    });
    Ok(Some(Allocation { path: path.trim_end(), block: line::block(block)?.0, pipeline: pipeline.collect() }))
}

/// The file that its writer has closed.
pub(super) fn completed_path(text: &str) -> Option<&str> {
    line::between(text, "completeFile: ", " is closed by").map(|path| path.strip_prefix("file ").unwrap_or(path))
}
