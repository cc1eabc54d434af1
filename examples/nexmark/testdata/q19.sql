select * from (select *, row_number() over (partition by auction order by price desc, dateTime, bidder) as place from bid) where place <= 10
