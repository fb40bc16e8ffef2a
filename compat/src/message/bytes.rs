/// A view of a key, a payload or a header's value as another type.
pub trait FromBytes {
    /// Why the bytes are not of this type.
    type Error;

    /// Borrows `bytes` as this type.
    fn from_bytes(bytes: &[u8]) -> Result<&Self, Self::Error>;
}

impl FromBytes for [u8] {
    type Error = ();

    fn from_bytes(bytes: &[u8]) -> Result<&Self, ()> {
        Ok(bytes)
    }
}

impl FromBytes for str {
    type Error = std::str::Utf8Error;

    fn from_bytes(bytes: &[u8]) -> Result<&Self, Self::Error> {
        std::str::from_utf8(bytes)
    }
}

/// Something that can be sent as a key, a payload or a header's value.
pub trait ToBytes {
    /// The bytes to send.
    fn to_bytes(&self) -> &[u8];
}

macro_rules! as_they_are {
    ($($type:ty),*) => {$(
        impl ToBytes for $type {
            #[inline]
            fn to_bytes(&self) -> &[u8] {
                self.as_ref()
            }
        }
    )*};
}

as_they_are!([u8], str, Vec<u8>, String);

impl<const N: usize> ToBytes for [u8; N] {
    fn to_bytes(&self) -> &[u8] {
        self.as_slice()
    }
}

impl<T: ToBytes> ToBytes for &T {
    fn to_bytes(&self) -> &[u8] {
        T::to_bytes(self)
    }
}

impl ToBytes for () {
    fn to_bytes(&self) -> &[u8] {
        b""
    }
}
