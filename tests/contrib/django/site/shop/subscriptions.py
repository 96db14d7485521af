from eventstore import BaseSubscriptions
from shop.events import Noted, Paid
from shop.workers import AsyncBook, Book, Note


class ShopSubscriptions(BaseSubscriptions):
    def register(self):
        self.store.subscribe(Note, to=Noted)
        self.store.subscribe(Book, to=Paid)
        self.store.subscribe(AsyncBook, to=Paid)
