//! Tests which namespace owns a folder.

use super::*;

fn namespace(root: &TempDir, uid: &str, created: Timestamp) -> NamespaceFolder {
    NamespaceFolder {
        path: root.path().into(),
        uid: uid.into(),
        created,
    }
}

fn archive_of(root: &TempDir, owner: &NamespaceFolder) -> Archive {
    let mut archive = archive(root, Keys::default());
    archive.client.owner = Some(owner.clone());
    archive
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

#[tokio::test]
async fn a_namesake_is_refused_until_the_folder_is_handed_over() {
    let root = TempDir::new().unwrap();
    // Both are older than the files, so only the UID can tell them apart.
    let first = namespace(&root, "first", at(0));
    let second = namespace(&root, "second", at(0));
    save(&archive_of(&root, &first), 1, &snapshot(4), None)
        .await
        .unwrap();
    assert_eq!(
        second.check().await.unwrap_err().reason(),
        Reason::FolderNotOwned
    );
    assert_eq!(
        save(&archive_of(&root, &second), 2, &snapshot(4), None)
            .await
            .unwrap_err()
            .reason(),
        Reason::FolderNotOwned
    );
    first.check().await.unwrap();

    second.take_ownership().unwrap();
    second.check().await.unwrap();
    assert_eq!(
        first.check().await.unwrap_err().reason(),
        Reason::FolderNotOwned
    );
}

#[tokio::test]
async fn a_folder_that_names_no_owner_goes_to_a_namespace_that_is_older_than_its_snapshots() {
    let root = TempDir::new().unwrap();
    // The files' own times are recent, as after a copy of the volume.
    save(&archive(&root, Keys::default()), 100, &snapshot(4), None)
        .await
        .unwrap();
    assert_eq!(
        namespace(&root, "later", at(101))
            .check()
            .await
            .unwrap_err()
            .reason(),
        Reason::FolderNotOwned
    );
    namespace(&root, "writer", at(100)).check().await.unwrap();
    assert_eq!(
        fs::read_to_string(root.path().join(".namespace-uid")).unwrap(),
        "writer\n"
    );
}

#[tokio::test]
async fn a_file_without_a_manifest_counts_by_its_own_time() {
    let root = TempDir::new().unwrap();
    let file = fs::File::create(root.path().join("by-hand.db")).unwrap();
    file.set_modified(at(100).into()).unwrap();
    assert_eq!(
        namespace(&root, "later", at(101))
            .check()
            .await
            .unwrap_err()
            .reason(),
        Reason::FolderNotOwned
    );
    namespace(&root, "writer", at(99)).check().await.unwrap();
}
