//! Shows an error at its line of the scenario.

use std::{ops::Range, path::Path};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use stacksim_core::config::ConfigError;
use toml::de::{DeTable, DeValue};

/// The key, without the position in a list, and what is wrong with it.
pub(crate) fn title(error: &ConfigError) -> String {
    let keys = error.path.iter().filter(|part| part.parse::<usize>().is_err());
    format!("{}: {}", keys.map(String::as_str).collect::<Vec<_>>().join("."), error.message)
}

pub(crate) fn syntax_error(path: &Path, text: &str, error: &toml::de::Error) -> String {
    render(&format!("the file is not valid TOML: {}", error.message()), path, text, error.span())
}

pub(crate) fn key_error(path: &Path, text: &str, error: &ConfigError) -> String {
    let document = DeTable::parse(text).ok().map(|table| DeValue::Table(table.into_inner()));
    render(&title(error), path, text, document.and_then(|document| locate(&document, &error.path)))
}

/// The key itself; or, for one that the file leaves out, its table or its layer's place in the stack.
fn locate(document: &DeValue<'_>, path: &[String]) -> Option<Range<usize>> {
    let (mut value, mut found) = (document, Vec::new());
    for part in path {
        let entry = match value {
            DeValue::Table(table) => table.get_key_value(part.as_str()).map(|(key, inner)| (key.span(), inner)),
            DeValue::Array(items) => {
                part.parse().ok().and_then(|index: usize| items.get(index)).map(|item| (item.span(), item))
            }
            _ => None,
        };
        let Some((span, inner)) = entry else { break };
        let is_value_on_key_line = !inner.get_ref().is_table() && inner.span().end > span.start;
        found.push(if is_value_on_key_line { span.start..inner.span().end } else { span });
        value = inner.get_ref();
    }
    match path {
        [layers, name, ..] if layers == "layers" && found.len() < 2 => {
            let stack = document.get("stack")?.get_ref().as_array()?;
            stack.iter().find(|item| item.get_ref().as_str() == Some(name)).map(|item| item.span())
        }
        _ => found.pop(),
    }
}

fn render(title: &str, path: &Path, text: &str, span: Option<Range<usize>>) -> String {
    let Some(span) = span else { return format!("{title}\n --> {}", path.display()) };
    let snippet = Snippet::source(text).path(path.to_string_lossy()).annotation(AnnotationKind::Primary.span(span));
    Renderer::plain().render(&[Level::ERROR.no_name().primary_title(title).element(snippet)])
}
