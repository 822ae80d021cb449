# Laid over a package's fields for the NodeWright kind.
image:
  x-kubernetes-validations:
    - rule: "!self.matches('@|:[^/]*$')"
      message: remove the tag or digest from image; version is the tag, and containerSHA the digest
containerSHA:
  x-kubernetes-validations:
    - rule: self.matches('^(sha256:[0-9a-f]{64})?$')
      message: write containerSHA as "sha256:" and 64 lower-case hex digits
