"""The lab: an emulated machine for each host role, with nested KVM, reached like any site."""
