//! What a value needs to know of its enum.
//!
//! A value is stored as its label, so adding a label at any place in the order touches no row.

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct EnumType {
    /// Its id in the catalog, which stays when it is renamed or gains labels.
    pub id: u64,
    /// As SQL writes it.
    pub name: String,
    /// In their order.
    pub labels: Vec<String>,
}

impl EnumType {
    pub fn has(&self, label: &str) -> bool {
        self.labels.iter().any(|own| own == label)
    }

    /// The form in which an Arrow field carries it.
    pub fn to_json(&self) -> String {
        serde_json::json!([self.id, self.name, self.labels]).to_string()
    }

    pub fn from_json(text: &str) -> Option<Self> {
        let (id, name, labels) = serde_json::from_str(text).ok()?;
        Some(Self { id, name, labels })
    }
}
