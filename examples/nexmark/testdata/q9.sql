select distinct on (id) a.*, bidder, price, b.dateTime as bidTime, b.extra as bidExtra
from auction a join bid b on b.auction = a.id and b.dateTime between a.dateTime and a.expires
order by id, price desc, b.dateTime, bidder
