//! The known habits of real infrastructure providers.
