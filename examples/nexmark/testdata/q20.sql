select b.*, itemName, description, initialBid, reserve, a.dateTime as opened, expires, seller, category, a.extra as auctionExtra
from bid b, auction a where b.auction = a.id and category = 10
