//! Labels in running clusters depend on the hash of keys.

use anyhow::Result;
use shoal_release::{record::ShardsOfKeys, release::Release};
use shoal_runtime::Ring;

#[test]
fn every_key_is_in_the_shard_that_the_release_gave_it() -> Result<()> {
    for release in Release::all()? {
        let answers: ShardsOfKeys = release.read_json("shards-of-keys.json")?;
        assert_eq!(answers.values().map(|by_key| by_key.len()).collect::<Vec<_>>(), [80; 3]);

        for (count, by_key) in answers {
            let ring = Ring::new(count.try_into()?);
            for (key, shard) in by_key {
                assert_eq!(ring.shard_of(&key).0, shard, "{key} among {count} shards");
            }
        }
    }
    Ok(())
}
