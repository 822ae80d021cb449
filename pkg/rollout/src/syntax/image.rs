//! Image references.

/// An image reference in parts. Only a colon after the last slash begins a tag.
pub(crate) struct Image<'a> {
    pub repository: &'a str,
    pub tag: Option<&'a str>,
    pub digest: Option<&'a str>,
}

impl<'a> Image<'a> {
    pub fn parse(text: &'a str) -> Self {
        let (name, digest) = match text.split_once('@') {
            Some((name, digest)) => (name, Some(digest)),
            None => (text, None),
        };
        match name.rsplit_once(':') {
            Some((repository, tag)) if !tag.contains('/') => Self { repository, tag: Some(tag), digest },
            Some(_) | None => Self { repository: name, tag: None, digest },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registry_port_is_not_a_tag() {
        assert_eq!(Image::parse("host:5000/x").repository, "host:5000/x");
        let image = Image::parse("host:5000/x:1.2@sha256:ab");
        assert_eq!((image.repository, image.tag, image.digest), ("host:5000/x", Some("1.2"), Some("sha256:ab")));
    }
}
