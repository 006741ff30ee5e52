//! Ties the model's types to Protocol Buffers. The macros here make the messages and their
//! conversions from the tables in `messages.rs`, and the rest converts single values.

use std::borrow::Cow;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use c2c_ebpf::class::Class;
use c2c_model::{Address, BuildId, Cpu, LineSize, Node, Pace, Pid, Text, Tid, Time, Word};

/// Why a message has no value in the model.
#[derive(Debug)]
pub enum Undecodable {
    /// It holds a kind of thing that only a later release knows.
    UnknownKind,
    Damaged,
}

/// A value that a message holds as a `W`.
pub trait Wire<W>: Sized {
    fn encode(&self) -> W;
    fn decode(wire: W) -> Result<Self, Undecodable>;
}

/// Gives the Rust type of a field, from the words that describe it to prost. The first word is the
/// module in which the messages are.
macro_rules! field_type {
    ($at:ident optional $($rest:ident)+) => { Option<field_type!($at $($rest)+)> };
    ($at:ident repeated $($rest:ident)+) => { Vec<field_type!($at $($rest)+)> };
    ($at:ident required $($rest:ident)+) => { field_type!($at $($rest)+) };
    ($at:ident message $name:ident) => { $at::$name };
    ($at:ident uint32) => { u32 };
    ($at:ident uint64) => { u64 };
    ($at:ident sint64) => { i64 };
    ($at:ident double) => { f64 };
    ($at:ident bool) => { bool };
    ($at:ident string) => { String };
    ($at:ident bytes) => { Vec<u8> };
}

/// Defines one message for prost.
macro_rules! message {
    ($at:ident, $name:ident { $($tag:tt $field:ident: $($word:ident)+ $(($of:ident))?,)* }) => {
        #[derive(prost::Message)]
        pub struct $name {
            $(#[prost($($word,)+ tag = $tag)] pub $field: field_type!($at $($word)+ $($of)?),)*
        }
    };
}

/// Defines a message for each type. The type is a struct with just those fields, or else the
/// pattern after `as` takes it apart into them and puts it together again.
macro_rules! structs {
    (@one $name:ident, $type:ty, [] $($tag:tt $field:ident: $($word:ident)+ $(($of:ident))?,)*) => {
        structs!(@one $name, $type, [Self { $($field),* }] $($tag $field: $($word)+ $(($of))?,)*);
    };
    (@one $name:ident, $type:ty, [$($pattern:tt)+]
        $($tag:tt $field:ident: $($word:ident)+ $(($of:ident))?,)*
    ) => {
        message!(self, $name { $($tag $field: $($word)+ $(($of))?,)* });

        impl Wire<$name> for $type {
            fn encode(&self) -> $name {
                let $($pattern)+ = self;
                $name { $($field: Wire::encode($field),)* }
            }

            fn decode(wire: $name) -> Result<Self, Undecodable> {
                $(let $field = Wire::decode(wire.$field)?;)*
                Ok($($pattern)+)
            }
        }
    };
    ($($name:ident for $type:ty $(as [$($pattern:tt)+])? { $($fields:tt)* })*) => {
        $(structs!(@one $name, $type, [$($($pattern)+)?] $($fields)*);)*
    };
}

/// Defines a message for each enum whose variants hold something. It has a field for each variant,
/// of which one is set. That field is a message too, and is defined in the module that `in` names.
macro_rules! enums {
    ($($name:ident for $type:ty, in $module:ident { $($tag:tt $variant:ident
        $(($inner_tag:tt $inner:ident: $($inner_word:ident)+ $(($inner_of:ident))?))?
        $({ $($field_tag:tt $field:ident: $($word:ident)+ $(($of:ident))?,)* })?,
    )* })*) => {$(
        mod $module {$(
            message!(super, $variant {
                $($inner_tag $inner: $($inner_word)+ $(($inner_of))?,)?
                $($($field_tag $field: $($word)+ $(($of))?,)*)?
            });
        )*}

        #[allow(non_snake_case, reason = "each field has its variant's name")]
        #[derive(prost::Message)]
        pub struct $name {
            $(#[prost(message, optional, tag = $tag)] $variant: Option<$module::$variant>,)*
        }

        impl Wire<$name> for $type {
            fn encode(&self) -> $name {
                let mut wire = $name::default();
                match self {$(
                    Self::$variant $(($inner))? $({ $($field),* })? => {
                        wire.$variant = Some($module::$variant {
                            $($inner: Wire::encode($inner),)? $($($field: Wire::encode($field),)*)?
                        });
                    }
                )*}
                wire
            }

            fn decode(wire: $name) -> Result<Self, Undecodable> {
                $(if let Some($module::$variant { $($inner)? $($($field),*)? }) = wire.$variant {
                    return Ok(Self::$variant
                        $((Wire::decode($inner)?))? $({ $($field: Wire::decode($field)?),* })?);
                })*
                Err(Undecodable::UnknownKind)
            }
        }
    )*};
}

/// Gives a number to each variant of the enums whose variants hold nothing.
macro_rules! numbers {
    ($($type:ty { $($number:literal $variant:ident),* })*) => {$(
        impl Wire<u32> for $type {
            fn encode(&self) -> u32 {
                match self { $(Self::$variant => $number,)* }
            }

            fn decode(wire: u32) -> Result<Self, Undecodable> {
                match wire { $($number => Ok(Self::$variant),)* _ => Err(Undecodable::UnknownKind) }
            }
        }
    )*};
}

/// Converts single values and containers, each by two expressions: one from the model, and one
/// back.
macro_rules! values {
    ($($([$($generics:tt)*])? for $type:ty as $wire:ty: |$it:ident| $encode:expr, $decode:expr;)*) => {$(
        impl<$($($generics)*)?> Wire<$wire> for $type {
            fn encode(&self) -> $wire {
                let $it = self;
                $encode
            }

            fn decode($it: $wire) -> Result<Self, Undecodable> {
                Ok($decode)
            }
        }
    )*};
}

values! {
    for bool as bool: |it| *it, it;
    for f64 as f64: |it| *it, it;
    for i64 as i64: |it| *it, it;
    for u8 as u8: |it| *it, it;
    for u32 as u32: |it| *it, it;
    for u64 as u64: |it| *it, it;
    for i8 as i64: |it| (*it).into(), narrow(it)?;
    for u8 as u32: |it| (*it).into(), narrow(it)?;
    for u16 as u32: |it| (*it).into(), narrow(it)?;
    for usize as u64: |it| *it as u64, narrow(it)?;
    for Pid as u32: |it| it.0, Pid(it);
    for Tid as u32: |it| it.0, Tid(it);
    for Cpu as u32: |it| it.0.into(), Cpu(narrow(it)?);
    for Node as u32: |it| it.0.into(), Node(narrow(it)?);
    for Word as u32: |it| it.0.into(), Word(narrow(it)?);
    for Pace as u32: |it| it.periods(), Pace(narrow(narrow::<_, u8>(it)?)?);
    for Class as u32: |it| bytemuck::cast::<_, u16>(*it).into(), bytemuck::cast::<u16, _>(narrow(it)?);
    for Time as u64: |it| it.0, Time(it);
    for Address as u64: |it| it.0, Address(it);
    for LineSize as u64: |it| it.bytes(), narrow(it)?;
    for Text as String: |it| it.to_string(), it.into();
    for BuildId as Vec<u8>: |it| it.0.clone(), BuildId(it);
    for PathBuf as Vec<u8>: |it| OsString::from(it).into_vec(), OsString::from_vec(it).into();
    for Duration as u64: |it| narrow(it.as_nanos()).unwrap_or(u64::MAX), Duration::from_nanos(it);
    for SystemTime as u64: |it| it.duration_since(UNIX_EPOCH).unwrap_or_default().encode(),
        UNIX_EPOCH + Duration::from_nanos(it);
    [W, T: Wire<W>] for Option<T> as Option<W>: |it| it.as_ref().map(T::encode),
        it.map(T::decode).transpose()?;
    [W, T: Wire<W>] for Vec<T> as Vec<W>: |it| it.iter().map(T::encode).collect(),
        it.into_iter().map(T::decode).collect::<Result<_, _>>()?;
    [W, T: Wire<W>] for Arc<[T]> as Vec<W>: |it| it.iter().map(T::encode).collect(),
        Vec::decode(it)?.into();
    [W, T: Wire<W>] for Arc<T> as W: |it| T::encode(it), T::decode(it)?.into();
    [W, T: Wire<W>] for Box<T> as W: |it| T::encode(it), T::decode(it)?.into();
    [W, T: Wire<W> + Clone] for Cow<'_, T> as W: |it| T::encode(it), Cow::Owned(T::decode(it)?);
}

fn narrow<T, U: TryFrom<T>>(number: T) -> Result<U, Undecodable> {
    number.try_into().map_err(|_| Undecodable::Damaged)
}
