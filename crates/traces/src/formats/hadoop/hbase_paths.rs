//! What a path tells about an HBase file.

const LOG_DIRECTORIES: [&str; 5] = ["WALs", "oldWALs", "MasterProcWALs", ".logs", ".oldlogs"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Log,
    StoreFile,
    Other,
}

pub(super) fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Regions and store files are named by 32 hexadecimal digits; the catalog's, and all in old versions, by a number.
pub(super) fn is_generated_name(name: &str) -> bool {
    name.len() == 32 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
        || name.len() >= 8 && name.bytes().all(|byte| byte.is_ascii_digit())
}

/// The name of the region whose directory holds `path`.
pub(super) fn region(path: &str) -> Option<&str> {
    // Dates and hashes name directories elsewhere too, so HBase's root or layout must show as well.
    let is_hbase = path.contains("hbase") || is_generated_name(last_part(path)) && path.contains("/.tmp/");
    let directories = || path.rsplit('/').skip(1).take(3);
    let above_temporary = || directories().skip_while(|&part| part != ".tmp").nth(1);
    let region = directories().find(|part| is_generated_name(part));
    region.or_else(|| above_temporary().filter(|_| is_in_table(path))).filter(|_| is_hbase)
}

/// Tables and the root have a `.tmp` too, for their descriptors.
fn is_in_table(path: &str) -> bool {
    !last_part(path).starts_with('.')
        && path.split_once("/.tmp/").is_some_and(|(head, _)| head.matches('/').count() > 2)
}

pub(super) fn kind(path: &str) -> Kind {
    let is_bookkeeping =
        last_part(path).starts_with('.') || path.contains("/recovered.") || path.contains("/.filelist/");
    if path.split('/').any(|part| LOG_DIRECTORIES.contains(&part)) {
        Kind::Log
    } else if region(path).is_some() && !is_bookkeeping {
        Kind::StoreFile
    } else {
        Kind::Other
    }
}
