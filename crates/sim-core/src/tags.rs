//! Names for what a layer's completions and timers are for.

/// Declares an enum whose variants say what a completion or a timer is for. Each may hold a number below 2^56.
///
/// ```
/// stacksim_core::tags! {
///     enum Topic {
///         Fetch(usize),
///         Upkeep,
///     }
/// }
/// // Send with `Topic::Fetch(7).reply()`, or set a timer with `Topic::Upkeep.tag()`.
/// assert_eq!(Topic::of(Topic::Fetch(7).tag()), Topic::Fetch(7));
/// assert_eq!(Topic::of(Topic::Upkeep.tag()), Topic::Upkeep);
/// ```
#[macro_export]
macro_rules! tags {
    (@bind $name:ident $kind:ty) => { $name };
    ($(#[$doc:meta])* $vis:vis enum $name:ident { $($(#[$own_doc:meta])* $variant:ident $(($kind:ty))?,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        $vis enum $name { $($(#[$own_doc])* $variant $(($kind))?,)* }

        const _: () = {
            enum Code { $($variant,)* }

            impl $name {
                /// The number that the kernel hands back.
                #[inline]
                pub fn tag(self) -> u64 {
                    match self {
                        $(Self::$variant $(($crate::tags!(@bind number $kind)))? =>
                            Code::$variant as u64 $(| ($crate::tags!(@bind number $kind) as u64) << u8::BITS)?,)*
                    }
                }

                /// Has the layer hear of a request's end under this tag.
                #[inline]
                pub fn reply(self) -> $crate::Reply {
                    $crate::Reply::Tag(self.tag())
                }

                /// What a number from `tag` stands for.
                #[inline]
                pub fn of(tag: u64) -> Self {
                    $(if tag as u8 == Code::$variant as u8 {
                        return Self::$variant $(((tag >> u8::BITS) as $kind))?;
                    })*
                    unreachable!("a layer is given only its own tags")
                }
            }
        };
    };
}
