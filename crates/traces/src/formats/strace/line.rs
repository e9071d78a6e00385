//! Takes a line of strace's output apart.

/// What stands before a call. Each part is optional.
pub(super) struct Line<'a> {
    /// 0 if the line has none.
    pub pid: u32,
    pub time: Option<&'a str>,
    pub body: &'a str,
}

impl<'a> Line<'a> {
    pub fn of(text: &'a str) -> Self {
        let mut line = Self { pid: 0, time: None, body: text.trim() };
        loop {
            let body = line.body;
            let (word, rest) = match body.as_bytes() {
                [b'[', ..] => body.split_once(']'),
                [b'(', b'+', ..] => body.split_once(')'),
                // `-Y` puts the program's name, which may hold blanks, after the pid.
                [b'0'..=b'9', ..] if body.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with('<') => {
                    body.split_once("> ")
                }
                [b'0'..=b'9', ..] => body.split_once([' ', '\t']),
                _ => None,
            }
            .unwrap_or_default();
            let number = word.strip_prefix("[pid").unwrap_or(word).trim_start().split('<').next().unwrap_or_default();
            match number.parse() {
                _ if word.is_empty() => return line,
                // Linux has no pid of more than 7 digits, so a longer number is a Unix time.
                Ok(pid) if number.len() <= 7 => line.pid = pid,
                _ if word.starts_with(['[', '(']) => {}
                _ => line.time = Some(word),
            }
            line.body = rest.trim_start();
        }
    }

    /// Whether it tells of a signal, an exit, strace's own doings, a stack frame or dumped data.
    pub fn is_remark(&self) -> bool {
        ["+++ ", "--- ", "strace: ", "Process ", "> ", "| ", "* "].iter().any(|start| self.body.starts_with(start))
    }

    /// The start of a call that another thread's line interrupts.
    pub fn unfinished(&self) -> Option<&'a str> {
        let start = self.body.strip_suffix("...>")?.rsplit_once('<')?.0;
        start.contains('(').then_some(start)
    }

    /// The rest of such a call.
    pub fn resumed(&self) -> Option<&'a str> {
        Some(self.body.strip_prefix("<... ")?.split_once("resumed>")?.1)
    }
}

/// `name(arguments) = result`
pub(super) struct Call<'a> {
    pub name: &'a str,
    arguments: Vec<&'a str>,
    pub result: &'a str,
}

impl<'a> Call<'a> {
    pub fn of(text: &'a str) -> Option<Self> {
        let (name, rest) = text.split_once('(')?;
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_?".contains(&byte)) {
            return None;
        }
        let (bytes, mut arguments) = (rest.as_bytes(), Vec::new());
        let (mut at, mut start, mut depth) = (0, 0, 0);
        loop {
            match *bytes.get(at)? {
                b'"' => loop {
                    at += if bytes[at] == b'\\' { 2 } else { 1 };
                    if *bytes.get(at)? == b'"' {
                        break;
                    }
                },
                // The path of a descriptor, and not a shift such as `1<<3`.
                b'<' if bytes.get(at + 1) == Some(&b'/') => at += rest[at..].find('>')?,
                b'(' | b'[' | b'{' => depth += 1,
                end @ (b',' | b')') if depth == 0 => {
                    arguments.push(rest[start..at].trim());
                    start = at + 1;
                    if end == b')' {
                        let result = rest[start..].trim_start().strip_prefix('=')?.trim_start();
                        return (!result.is_empty()).then_some(Self { name, arguments, result });
                    }
                }
                b')' | b']' | b'}' => depth -= 1,
                _ => {}
            }
            at += 1;
        }
    }

    /// One that it lacks is empty.
    pub fn argument(&self, index: usize) -> &'a str {
        self.arguments.get(index).copied().unwrap_or_default()
    }
}

/// The whole number that `text` begins with. None for the result of a call that failed or never returned.
pub(super) fn number(text: &str) -> Option<u64> {
    text.trim_start_matches('[').split(|c: char| !c.is_ascii_alphanumeric()).next()?.parse().ok()
}

/// What `-y` shows of a descriptor: a path, or something like `pipe:[7]`.
pub(super) fn decoration(descriptor: &str) -> Option<Vec<u8>> {
    let shown = descriptor.split_once('<').filter(|(number, _)| !number.contains(' '))?.1.split(['<', '>']).next()?;
    Some(unescape(shown.trim_end_matches(" (deleted)")))
}

/// The bytes of a quoted string.
pub(super) fn string(argument: &str) -> Option<Vec<u8>> {
    Some(unescape(argument.strip_prefix('"')?.rsplit_once('"')?.0))
}

fn unescape(text: &str) -> Vec<u8> {
    let (mut bytes, mut rest) = (Vec::new(), text);
    while let Some((plain, escaped)) = rest.split_once('\\') {
        bytes.extend(plain.bytes());
        let (digits, radix, most) = escaped.strip_prefix('x').map_or((escaped, 8, 3), |digits| (digits, 16, 2));
        let count = digits.chars().take(most).take_while(|c| c.is_digit(radix)).count();
        let mut chars = escaped.chars();
        let (byte, after) = match u8::from_str_radix(&digits[..count], radix) {
            Ok(byte) => (byte, &digits[count..]),
            Err(_) => match chars.next() {
                Some('n') => (b'\n', chars.as_str()),
                Some('t') => (b'\t', chars.as_str()),
                other => (other.unwrap_or('\\') as u8, chars.as_str()),
            },
        };
        bytes.push(byte);
        rest = after;
    }
    bytes.extend(rest.bytes());
    bytes
}
