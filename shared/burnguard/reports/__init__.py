"""Reports as data. The commands render them."""
