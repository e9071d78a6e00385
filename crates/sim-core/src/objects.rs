//! The table of files and directories that all layers share.

/// Names an [`Object`]. An id is never reused, so it stays safe to hold after the object is gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(Rust, packed(4))] // This keeps a request with an argument at 48 bytes.
pub struct ObjectId(u64);

impl ObjectId {
    /// The root directory.
    pub const ROOT: Self = Self(0);
    /// The target of a request for something that does not exist.
    pub const MISSING: Self = Self(u64::MAX);

    fn slot(self) -> usize {
        self.0 as u32 as usize
    }
}

impl From<u64> for ObjectId {
    fn from(bits: u64) -> Self {
        Self(bits)
    }
}

impl From<ObjectId> for u64 {
    fn from(id: ObjectId) -> Self {
        id.0
    }
}

/// What a file is for. Layers below use it to place the file without knowing who wrote it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Class {
    /// Anything else.
    #[default]
    Data,
    /// Appended to, and read only after a crash.
    Log,
    /// Made from other files of its placement group, as a compaction's output is.
    Rewrite,
}

/// A file or directory.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Object {
    /// The directory that holds it.
    pub parent: ObjectId,
    /// Its name there.
    pub name: Box<str>,
    /// Whether it is a directory.
    pub is_directory: bool,
    /// Its size before the run began, if it existed then.
    pub initial_bytes: Option<u64>,
    /// Files of one group are best kept together.
    pub group: Option<u32>,
    /// What it is for.
    pub class: Class,
    /// A file that it must share a disk with.
    pub companion: Option<ObjectId>,
}

impl Object {
    /// A new file.
    pub fn file(parent: ObjectId, name: impl Into<Box<str>>) -> Self {
        Self {
            parent,
            name: name.into(),
            is_directory: false,
            initial_bytes: None,
            group: None,
            class: Class::Data,
            companion: None,
        }
    }

    /// A new directory.
    pub fn directory(parent: ObjectId, name: impl Into<Box<str>>) -> Self {
        Self { is_directory: true, ..Self::file(parent, name) }
    }

    /// A new file that holds part of this one, and so has its group and class.
    pub fn derive(&self, parent: ObjectId, name: impl Into<Box<str>>) -> Self {
        Self { group: self.group, class: self.class, ..Self::file(parent, name) }
    }

    /// The same object, there before the run with this size.
    pub fn pre_existing(self, bytes: u64) -> Self {
        Self { initial_bytes: Some(bytes), ..self }
    }
}

/// Every live object. Whoever adds one removes it once its delete has completed; the kernel does so for the workload.
pub struct Objects {
    entries: slab::Slab<(ObjectId, Object)>,
    added: u32,
}

impl Default for Objects {
    fn default() -> Self {
        let mut objects = Self { entries: slab::Slab::new(), added: 0 };
        objects.add(Object::directory(ObjectId::ROOT, "").pre_existing(0));
        objects
    }
}

impl Objects {
    /// Adds an object. Later objects have larger ids.
    pub fn add(&mut self, object: Object) -> ObjectId {
        let id = ObjectId(u64::from(self.added) << 32 | self.entries.vacant_key() as u64);
        self.added = self.added.wrapping_add(1);
        self.entries.insert((id, object));
        id
    }

    /// The object, unless it has been removed.
    pub fn get(&self, id: ObjectId) -> Option<&Object> {
        self.entries.get(id.slot()).filter(|entry| entry.0 == id).map(|entry| &entry.1)
    }

    /// The object, unless it has been removed.
    pub fn get_mut(&mut self, id: ObjectId) -> Option<&mut Object> {
        self.entries.get_mut(id.slot()).filter(|entry| entry.0 == id).map(|entry| &mut entry.1)
    }

    /// Reclaims an object, if it is still there.
    pub fn remove(&mut self, id: ObjectId) {
        if id != ObjectId::ROOT && self.get(id).is_some() {
            self.entries.remove(id.slot());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_id_does_not_name_the_object_that_took_its_slot() {
        let mut objects = Objects::default();
        let old = objects.add(Object::file(ObjectId::ROOT, "old"));
        objects.remove(old);
        let new = objects.add(Object::file(ObjectId::ROOT, "new"));
        assert_eq!(old.slot(), new.slot());
        objects.remove(old);
        assert!(objects.get(old).is_none() && objects.get(new).is_some());
    }
}
