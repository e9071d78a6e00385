//! Reads the properties of a Hadoop configuration file, such as `hbase-site.xml`.

use std::path::Path;

use roxmltree::{Document, Node, ParsingOptions};

use crate::{Error, files};

#[derive(Clone)]
pub(super) struct Property {
    pub name: String,
    pub value: String,
    /// Its name, file and line. Scenarios get shared, so the value, which may be a password, is left out.
    pub origin: String,
}

/// The file's properties in order. Anything else in it, such as an include, comes as one named after its element.
pub(super) fn read(path: &Path) -> Result<Vec<Property>, Error> {
    let text = files::read_text(path)?;
    let refuse = |line: u32, cause: &str| Error::Input(format!("{}:{line}: {cause}", path.display()));
    // Blank lines before the XML declaration are a common slip.
    let skipped_lines = text[..text.len() - text.trim_start().len()].matches('\n').count() as u32;
    let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
    let document = Document::parse_with_options(text.trim_start(), options).map_err(|error| {
        refuse(
            skipped_lines + error.pos().row,
            &format!("it is not a Hadoop configuration file, which is XML: {error}"),
        )
    })?;
    let line_of = |node: Node<'_, '_>| skipped_lines + document.text_pos_at(node.range().start).row;
    let root = document.root_element();
    if !root.has_tag_name("configuration") {
        return Err(refuse(line_of(root), "it is not a Hadoop configuration file, which begins with <configuration>"));
    }
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let property = |node: Node<'_, '_>| {
        let (name, value) = if node.has_tag_name("property") {
            let name = field(node, "name").ok_or_else(|| refuse(line_of(node), "this <property> has no <name>"))?;
            (name, field(node, "value").unwrap_or_default())
        } else {
            (format!("<{}>", node.tag_name().name()), node.attribute("href").unwrap_or_default().to_owned())
        };
        Ok(Property { origin: format!("{name} ({file_name}:{})", line_of(node)), name, value })
    };
    root.children().filter(Node::is_element).map(property).collect()
}

/// Hadoop takes a field as an element or as an attribute.
fn field(property: Node<'_, '_>, name: &str) -> Option<String> {
    let element = property.children().rfind(|child| child.has_tag_name(name));
    let text = element
        .map(|element| element.children().filter(Node::is_text).filter_map(|part| part.text()).collect::<String>());
    text.or(property.attribute(name).map(String::from)).map(|text| text.trim().to_owned())
}
