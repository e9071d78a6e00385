//! The binary formats, and which reader each has.

use super::{blktrace, byte_reader::ByteReader, oracle_general, rocksdb, sstrace};
use crate::{TraceError, input::Input, record::Feed};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Binary {
    Sstrace,
    Blktrace,
    RocksDb,
    OracleGeneral,
}

impl Binary {
    pub const ALL: [Self; 4] = [Self::Sstrace, Self::Blktrace, Self::RocksDb, Self::OracleGeneral];

    pub fn name(self) -> &'static str {
        match self {
            Self::Sstrace => sstrace::NAME,
            Self::Blktrace => blktrace::NAME,
            Self::RocksDb => rocksdb::NAME,
            Self::OracleGeneral => oracle_general::NAME,
        }
    }

    pub fn detect(start: &[u8]) -> Option<Self> {
        let fits = [sstrace::fits(start), blktrace::fits(start), rocksdb::fits(start), oracle_general::fits(start)];
        Self::ALL.into_iter().zip(fits).find(|entry| entry.1).map(|entry| entry.0)
    }

    /// `action` is the kind of blktrace event that stands for the requests.
    pub fn open(self, input: &Input, action: blktrace::Action) -> Result<Box<dyn Feed>, TraceError> {
        let bytes = ByteReader::open(input)?;
        Ok(match self {
            Self::Sstrace => Box::new(sstrace::Reader::new(bytes)?),
            Self::Blktrace => Box::new(blktrace::Reader::new(bytes, action)),
            Self::RocksDb => Box::new(rocksdb::Reader::new(bytes)),
            Self::OracleGeneral => Box::new(oracle_general::Reader::new(bytes)),
        })
    }
}
