//! Who touches which element.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Major {
    K,
    Mn,
}
