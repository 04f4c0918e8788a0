//! The text of `INET` and `CIDR`: an address, and how many of its bits name the network.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Network {
    address: IpAddr,
    length: u8,
}

impl Network {
    pub fn parse(text: &str) -> Option<Self> {
        let (address, length) = match text.split_once('/') {
            Some((address, length)) => (address, Some(byte(length)?)),
            None => (text, None),
        };
        let address = if address.contains(':') {
            IpAddr::V6(address.parse().ok()?)
        } else {
            let mut octets = address.split('.').map(byte).collect::<Option<Vec<_>>>()?;
            // As in `10/8`, octets that lie outside the network may be left out.
            if octets.len() < 4 && usize::from(length?) <= 8 * octets.len() {
                octets.resize(4, 0);
            }
            IpAddr::from(<[u8; 4]>::try_from(octets).ok()?)
        };
        let length = length.unwrap_or(bits_of(address));
        (length <= bits_of(address)).then_some(Self { address, length })
    }

    /// This network with its host bits set to zero.
    pub fn without_host(self) -> Self {
        let host_bits = u32::from(bits_of(self.address) - self.length);
        let address = match self.address {
            IpAddr::V4(address) => {
                let mask = u32::MAX.checked_shl(host_bits).unwrap_or(0);
                Ipv4Addr::from_bits(address.to_bits() & mask).into()
            }
            IpAddr::V6(address) => {
                let mask = u128::MAX.checked_shl(host_bits).unwrap_or(0);
                Ipv6Addr::from_bits(address.to_bits() & mask).into()
            }
        };
        Self { address, ..self }
    }

    /// Its text with the length, even if that is the whole address.
    pub fn with_length(self) -> String {
        format!("{}/{}", self.address_text(), self.length)
    }

    /// Bytes that sort as PostgreSQL sorts addresses: by family, network, length and then host.
    pub fn sort_key(self) -> Vec<u8> {
        let network = octets_of(self.without_host().address);
        [vec![bits_of(self.address)], network, vec![self.length], octets_of(self.address)].concat()
    }

    pub fn from_sort_key(key: &[u8]) -> Option<Self> {
        let (&length, octets) = key.get(key.len() / 2..)?.split_first()?;
        let address = match <[u8; 4]>::try_from(octets) {
            Ok(octets) => octets.into(),
            Err(_) => <[u8; 16]>::try_from(octets).ok()?.into(),
        };
        Some(Self { address, length })
    }

    fn address_text(self) -> String {
        match self.address {
            IpAddr::V6(address)
                if matches!(address.segments(), [0, 0, 0, 0, 0, 0, 1..=0xFFFF, _]) =>
            {
                format!("::{}", Ipv4Addr::from_bits(address.to_bits() as u32))
            }
            address => address.to_string(),
        }
    }
}

/// As an `INET`, which leaves out the length of a single host.
impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_host = self.length == bits_of(self.address);
        f.write_str(&if is_host { self.address_text() } else { self.with_length() })
    }
}

fn byte(digits: &str) -> Option<u8> {
    digits.parse().ok().filter(|_| !digits.starts_with('+'))
}

fn bits_of(address: IpAddr) -> u8 {
    if address.is_ipv4() { 32 } else { 128 }
}

fn octets_of(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}
