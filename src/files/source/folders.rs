//! Columns that are only in the names of folders, as Hive and Spark write them: `year=2024/a.parquet`.

/// Hive's spelling of null.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

pub(crate) struct FolderColumn {
    /// The folder's name as it stands in the path.
    pub folder: String,
    pub name: String,
    pub value: Option<String>,
}

/// The column of each folder in `path` that is named `key=value`, from the outermost on.
pub(crate) fn folder_columns(path: &str) -> Vec<FolderColumn> {
    let folders = path.rsplit_once('/').map_or("", |(folders, _)| folders).split('/');
    let columns = folders.filter(|folder| folder.find('=').is_some_and(|at| at > 0));
    let column = |folder: &str| {
        // A folder's name has percent escapes, but none of a query's other signs.
        let query = folder.replace('+', "%2B").replace('&', "%26");
        let (name, value) = url::form_urlencoded::parse(query.as_bytes()).next()?;
        let value = (value != NULL && !value.is_empty()).then(|| value.into_owned());
        Some(FolderColumn { folder: folder.to_owned(), name: name.into_owned(), value })
    };
    columns.filter_map(column).collect()
}
