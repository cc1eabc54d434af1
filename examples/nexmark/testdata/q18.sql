select distinct on (auction, bidder) * from bid order by auction, bidder, dateTime desc, price desc
