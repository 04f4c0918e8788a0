//! Finding, reading and caching the single pages of a data file.
//!
//! The companion lists the pages of each block, with their checksums. A file from Silt 0.1 has no
//! such list, and on an object store a request costs more than decoding a block does. There, and
//! for nested columns, a lookup reads the column's whole block as a scan does.

use std::ops::Range;
use std::sync::Arc;

use super::DataFile;
use crate::catalog::key::Keys;
use crate::error::{Error, Result};
use crate::proto::{Block, Extent};
use crate::table::file::cache::Slot;
use crate::table::file::folder::FileKind;
use crate::table::file::layout::pages_of;
use crate::table::file::page::{Nulls, Page, StoredPage};

/// Where a page is in its file.
pub(super) struct PagePlace {
    block: usize,
    column: usize,
    /// Among the pages of the block.
    number: usize,
    /// The positions of its rows. A dictionary has none.
    pub rows: Range<u32>,
    extent: Extent,
}

impl DataFile {
    /// The pages of a column of a block, with its dictionary first if it has one.
    fn places(&self, block: usize, column: usize) -> Result<impl Iterator<Item = PagePlace>> {
        let layout = self.layout()?;
        let listed = &layout.companion.blocks[block];
        let (mut start, mut offset) = (layout.starts[block], listed.columns[column].offset);
        Ok(pages_of(listed, column).map(move |number| {
            let page = listed.pages[number];
            let extent = Extent { offset, length: page.length.into(), crc32c: page.crc32c };
            let rows = start..start + page.rows;
            (start, offset) = (rows.end, offset.saturating_add(extent.length));
            PagePlace { block, column, number, rows, extent }
        }))
    }

    /// Whether lookups may read single pages of this block.
    pub(super) fn reads_pages(&self, block: &Block) -> bool {
        !block.pages.is_empty() && !self.files().store.is_object_store()
    }

    /// The page of `column` that holds `position`, if that is the way to read it.
    pub(super) fn page_place(
        &self,
        block: usize,
        column: usize,
        position: u32,
    ) -> Result<Option<PagePlace>> {
        if !self.reads_pages(&self.layout()?.companion.blocks[block]) {
            return Ok(None);
        }
        Ok(self.places(block, column)?.find(|place| place.rows.contains(&position)))
    }

    fn page_slot(&self, place: &PagePlace) -> Slot {
        Slot {
            owner: self.files().owner_of_pages(self.id()),
            block: place.block,
            column: place.number,
        }
    }

    pub(super) fn cached_page(&self, place: &PagePlace) -> Option<Arc<Page>> {
        self.files().cache.page(self.page_slot(place))
    }

    /// Frees the room of a column's pages, once its whole block is in the cache.
    pub(super) fn evict_pages(&self, block: usize, column: usize) -> Result<()> {
        for place in self.places(block, column)? {
            self.files().cache.remove(self.page_slot(&place));
        }
        Ok(())
    }

    /// Reads a page, and offers it to the cache.
    pub(super) fn load_page(&self, place: &PagePlace) -> Result<Arc<Page>> {
        let page = Arc::new(self.read_page(place)?);
        self.files().cache.offer_page(self.page_slot(place), &page);
        Ok(page)
    }

    fn read_page(&self, place: &PagePlace) -> Result<Page> {
        let schema = &self.layout()?.schema;
        let bytes =
            self.files().read_small(self.id(), FileKind::Parquet, place.extent, &self.open)?;
        let is_dictionary = place.rows.is_empty();
        let stored = StoredPage::parse(&bytes)
            .filter(|stored| is_dictionary || stored.rows == place.rows.len())
            .ok_or_else(|| self.malformed_page())?;
        let mut dictionary = None;
        if stored.needs_dictionary()
            && !is_dictionary
            && let Some(first) = self.places(place.block, place.column)?.next()
            && first.rows.is_empty()
        {
            dictionary = Some(self.cached_page(&first).map_or_else(|| self.load_page(&first), Ok)?);
        }
        let nulls = match is_dictionary || schema.key.contains(&place.column) {
            true => Nulls::Impossible,
            false => Nulls::Listed,
        };
        let page = stored.decode(&schema.fields[place.column].ty, nulls, dictionary);
        page.ok_or_else(|| self.malformed_page())
    }

    pub(super) fn malformed_page(&self) -> Error {
        self.damaged("a page is malformed")
    }

    /// Checks what the companion says of the pages of a block that has these `keys`.
    pub fn check_pages(&self, block: usize, keys: &Keys) -> Result<()> {
        let layout = self.layout()?;
        let listed = &layout.companion.blocks[block];
        if listed.page_keys.iter().any(|first| first.key != keys.value(first.row as usize)) {
            let problem = "it does not lead to every row";
            return Err(self.files().damaged(self.id(), FileKind::Companion, problem));
        }
        if self.reads_pages(listed) {
            for column in 0..layout.schema.fields.len() {
                self.places(block, column)?
                    .try_for_each(|place| self.read_page(&place).map(drop))?;
            }
        }
        Ok(())
    }
}
